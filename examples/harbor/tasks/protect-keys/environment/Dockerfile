FROM docker.io/library/debian:stable-slim
COPY app /app
WORKDIR /app
