# Two workers that collide on one core, against unpinned and partitioned ones.
name: Colliding, unpinned and partitioned workers
prompts:
  - The ferry left the harbour an hour late, and
  - Before planting tomatoes, a gardener should
  - The oldest map in the library showed
  - On the first day of the strike, the city
  - A good explanation of tides begins with
  - The letter had no stamp, only
seeds: [1]
repeats: 8
primary: [round_tokens_per_s, token_p95_ms]
base: {template: raw, max_tokens: 32, ignore_eos: true, workers: 2, threads: 1}
configs:
  # Under taskset or in a container, name a CPU that `workbench pin-plan` shows as allowed.
  colliding: {pinning: manual, cpus: [0]}
  unpinned: {pinning: none}
  partitioned: {pinning: partition}
