//! One object that does not decode fails nothing else.
