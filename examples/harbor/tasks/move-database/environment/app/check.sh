#!/bin/bash
if left=$(grep -rl --include='*.conf' db-old .); then echo "Still to do: $left"; exit 1; fi
echo "All done."
