//! What every Jobwright service needs: settings, logs, metrics, traces, probes and a clean stop.
