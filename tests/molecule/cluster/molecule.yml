---
# From blank machines to a highly available cluster. It has a lab of its own, so it runs last.
ansible:
  playbooks:
    create: create.yml
scenario:
  test_sequence: [destroy, create, verify, destroy]
