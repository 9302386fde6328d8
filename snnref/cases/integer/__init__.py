"""Cases for integer models. They share the space of sizes and classes, and never touch a float."""
