"""The recurrent-event survival forest (Murris, Lavenu and Katsahian)."""
