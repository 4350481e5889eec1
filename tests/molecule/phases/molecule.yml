---
# A pool that the release of format 1 made, and bad changes to it. Each test carries on from the one before.
scenario:
  test_sequence: [create, prepare, verify]
