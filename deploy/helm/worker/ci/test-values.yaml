enrol:
  previews: "off"
pacsPort: 11112
