"""Who may speak, to which agent, in which session, and what they may see."""
