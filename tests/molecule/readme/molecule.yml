---
# The README's example with every default, on stock machines beside a stand-in for upstream. It has a lab of its own.
ansible:
  playbooks:
    create: create.yml
scenario:
  create_sequence: [create]
  test_sequence: [destroy, create, verify, destroy]
