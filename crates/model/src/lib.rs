//! Values, the model file, expressions and merge, without I/O.
