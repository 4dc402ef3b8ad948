"""`bordure import` turns Ingresses or Gateways into a stack, and lists the requests whose answer would change."""
