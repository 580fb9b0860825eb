//! The decisions of mcpool, as pure reducers.
