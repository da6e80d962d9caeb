load_from:
  - python_module:
      module_name: assets.definitions
      attribute: definitions
      location_name: optrace
