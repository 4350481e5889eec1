---
big_boxes:
  hosts:
    big-1: {ansible_host: 192.0.2.21}
    big-2: {ansible_host: 192.0.2.22}
