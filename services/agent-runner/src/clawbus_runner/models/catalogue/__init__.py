"""What is known of providers and models without calling them: routes, quirks, names and prices."""
