"""What the user sees: the page, its timeline and tabs, plain text, and widgets."""
