// Filled in with the hooks.
