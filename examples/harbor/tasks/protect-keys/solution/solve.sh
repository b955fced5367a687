#!/bin/bash
find /app -name "*.key" -exec chmod 600 {} +
