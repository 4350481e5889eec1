---
# What the scenario `default` declares, checked or refused on blank workers.
scenario:
  test_sequence: [create, prepare, verify]
