"""The basic types, the `Env` and `Session` interfaces, the rules of one episode, and rates."""
