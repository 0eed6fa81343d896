# Every JetStream stream and consumer that Letopis uses, in the server's own field names.
# Durations are in seconds. The start applies this file, and refuses a change that drops events.
# The count of replicas comes from the configuration.

streamDefaults:
  storage: file
  retention: limits
  max_age: 0
  max_msgs: -1
  max_bytes: -1
  max_msgs_per_subject: -1

streams:
  INBOX:
    subjects: [ai.in.*]
    # The count of partitions is for life: a change would reorder the events that are waiting.
    subject_transform: {src: ai.in.*, dest: "inbox.{{partition(16,1)}}.{{wildcard(1)}}"}
    retention: workqueue
    # Nats-Msg-Id is stream-wide, so one workspace's could hide another's. 0.1 is the least allowed.
    duplicate_window: 0.1
    # Leaves room under the server's 1 MiB for a dead letter's headers.
    max_msg_size: 1040384
  WORK:
    subjects: [work.>]
    retention: workqueue
    duplicate_window: 120
  # Jobs that wait for room in a provider's queue, with a subject for each workspace.
  LINES:
    subjects: [line.>]
  LOG:
    subjects: [log.>]
    deny_delete: true
    deny_purge: true
  LEDGER:
    subjects: [ai.ledger.*]
    deny_delete: true
    deny_purge: true
  KEYS:
    subjects: [key.>]
    deny_purge: true
  SNAPSHOTS:
    subjects: [snapshot.>]
    max_msgs_per_subject: 1
  OUTBOX:
    subjects: [ai.out.*]
    max_age: 604800
    duplicate_window: 120
  DEAD_LETTERS:
    subjects: [ai.dead.*]
    max_age: 1209600
    duplicate_window: 120
  # Two buckets of the object store.
  OBJ_files:
    subjects: [$O.files.C.>, $O.files.M.>]
    max_age: 604800
  OBJ_audio:
    subjects: [$O.audio.C.>, $O.audio.M.>]
    # As long as the dead letter of a chunk that has failed.
    max_age: 1209600

consumers:
  # On INBOX, one for each partition. It is also the partition's lease: a work queue refuses a second
  # consumer of the same subjects, and the server removes this one once its reader has gone quiet.
  inbox: {ack_policy: explicit, ack_wait: 4, inactive_threshold: 3, mem_storage: true}
  # On WORK, one for each provider, whose concurrency becomes max_ack_pending.
  provider: {ack_policy: explicit, ack_wait: 10}
  # On WORK. A tool may take minutes, so it takes no provider's slot.
  tools: {ack_policy: explicit, ack_wait: 10, max_ack_pending: 1000}
  # On WORK. Jobs wait here, where waiting takes no provider's slot.
  parking: {ack_policy: explicit, ack_wait: 10, max_ack_pending: -1}
  # On WORK, of a subject that nothing is sent to: a lease, as above, for the memory-worker that leads.
  lease: {ack_policy: explicit, inactive_threshold: 3, mem_storage: true}
  # On OUTBOX, for a platform whose NATS user may make none of its own.
  platform: {ack_policy: explicit, ack_wait: 30}
  # On LOG or LEDGER, one for each reader that follows it from a position of its own.
  feed:
    ack_policy: none
    deliver_policy: by_start_sequence
    inactive_threshold: 30
    mem_storage: true
    num_replicas: 1
