#!/bin/bash
if left=$(find . -name '*.key' -perm /077 | grep .); then echo "Still to do: $left"; exit 1; fi
echo "All done."
