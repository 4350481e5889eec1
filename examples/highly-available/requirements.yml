---
collections:
  # Put the address of your copy of the collection here, and a tag or a commit as its version.
  - name: https://example.org/muster/kube.git
    type: git
    version: HEAD
