//! Walks native and managed stacks from registers and a copy of the stack.
