---
version: 1
dependencies:
  python: meta/requirements.txt
  system: meta/bindep.txt
