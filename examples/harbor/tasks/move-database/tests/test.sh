#!/bin/bash
grep -qx 'host = db-new' /app/server.conf && grep -qx 'source = db-new:5432' /app/jobs/backup.conf
echo $(($? == 0)) >/logs/verifier/reward.txt
