# Makes the program build/greet from greeting.txt.
set -eu
mkdir -p build
cp greeting.txt build/
for step in 1 2 3; do
  echo "step $step of 3, on the pool $MUSTER_POOL"
  sleep 1
done
cat > build/greet <<'PROGRAM'
#!/bin/sh
echo "$(cat "$(dirname "$0")/greeting.txt") from the pool $MUSTER_POOL"
PROGRAM
chmod +x build/greet
