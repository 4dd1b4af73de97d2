//! StatefulSets, DaemonSets, Jobs, CronJobs and autoscalers.
