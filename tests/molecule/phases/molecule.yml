---
# Bad changes to a pool, and a pool that the release of format 1 made. Each file makes its own pool.
scenario:
  test_sequence: [create, prepare, verify]
