from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
requirements:
  - PyYAML, where the task runs, if there is a Scaleway config file
options: {}
notes:
  - This module was tested against traffic recorded from Scaleway's API, and not against a live account.
"""
