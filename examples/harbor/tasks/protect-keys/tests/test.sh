#!/bin/bash
[ "$(stat -c %a /app/server.key /app/old/client.key | grep -c '^[46]00$')" = 2 ]
echo $(($? == 0)) >/logs/verifier/reward.txt
