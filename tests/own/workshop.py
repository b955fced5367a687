"""An environment of another shape than the desk: a coding task, scored 0 or 1, with nobody to talk to."""

from envrig import Action, Observation, ToolEnv, Verdict, tool


class Workshop(ToolEnv):
    runs_in = "inline"
    max_steps = 12

    def tasks(self, split):
        return ["port", "retries", "workers", "depth", "width"]

    def reset(self, task, seed):
        self.wanted = f"{task} = {7000 + 13 * seed + len(task)}"
        self.submitted = False
        self.files = {"app.cfg": f"{task} = 0"}
        return Observation("The project has one file, app.cfg.", goal=f"Set {self.wanted} and submit.")

    def evaluate(self):
        solved = self.submitted and self.files["app.cfg"] == self.wanted
        return Verdict(solved, float(solved))

    @tool
    def read_file(self, path: str) -> str:
        return f"ok: {self.files.get(path, '')}"

    @tool
    def write_file(self, path: str, content: str) -> str:
        self.files[path] = content
        return "ok"

    @tool
    def run_tests(self) -> str:
        return f"ok: {int(self.files['app.cfg'] == self.wanted)} of 1 passed"

    @tool
    def submit(self) -> Observation:
        self.submitted = True
        return Observation("ok", done=True)


def coder(tests, tries, typos=0.0):
    """With no `typos` it is deterministic, and wins every bare task."""

    async def agent(session):
        async def call(name, **args):
            for _ in range(tries):
                if (answer := (await session.step(Action(name, args))).text).startswith("ok"):
                    break
            return answer

        line = session.goal.removeprefix("Set ").removesuffix(" and submit.")
        await call("read_file", path="app.cfg")
        await call("write_file", path="app.cfg", content=line + "0" * (session.random.random() < typos))
        if tests and "0 of" in await call("run_tests"):
            await call("write_file", path="app.cfg", content=line)
        await call("submit")

    return agent


never_tests = coder(tests=False, tries=2)
never_retries = coder(tests=True, tries=1)
careless = coder(tests=False, tries=2, typos=0.1)
mended = coder(tests=True, tries=2, typos=0.1)
