"""Budgets, and the ledger in which money is reserved before a call and settled after it."""
