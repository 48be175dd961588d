description: A fault for large packets is an MTU black hole, or an outage if probes are that large.
network: {shape: ring}
faults:
  - {element: b--c, larger_than: 1000}
variants:
  small_probes:
    expect: {status: degraded, faults: [{mode: mtu, candidates: [b--c]}]}
  large_probes:
    flags: {size: 1400}
    expect: {faults: [{candidates: [b--c]}]}
