---
# From blank machines to a highly available cluster. It has a lab of its own, so it runs after those that share one.
ansible:
  playbooks:
    create: create.yml
scenario:
  create_sequence: [create]
  test_sequence: [destroy, create, verify, destroy]
