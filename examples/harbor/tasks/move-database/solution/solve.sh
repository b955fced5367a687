#!/bin/bash
find /app -name "*.conf" -exec sed -i s/db-old/db-new/ {} +
