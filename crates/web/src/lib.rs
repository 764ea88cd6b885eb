//! What both HTTP servers share: problems, lists, limits, metrics and shutdown.
