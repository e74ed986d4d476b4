//! The recurrent-event survival forest.
