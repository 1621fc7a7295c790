"""What is particular to each kind of base: where its prompts enter, and how it is built, configured and called."""
