"""What people read: progress, tables and examples."""
