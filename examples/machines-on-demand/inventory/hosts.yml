---
# Only the control plane is here. The pool's machines come from its hooks.
all:
  hosts:
    box: {ansible_host: 192.0.2.10}
