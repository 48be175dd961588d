const SUSPECT_STATES = ["degraded", "lossy", "candidate", "blocking", "down"]; // The later are drawn on top.

/** A payload's elements, by number: the nodes first, then the links. */
class Network {
  constructor(payload) {
    Object.assign(this, payload);
    this.nodeCount = this.names.length - this.ends.length;
    this.numbers = new Map(this.names.map((name, element) => [name, element]));
    this.linksAt = Array.from({ length: this.nodeCount }, () => []);
    this.ends.forEach((ends, link) => {
      for (const end of ends) this.linksAt[end].push(this.nodeCount + link);
    });
  }

  isLink = (element) => element >= this.nodeCount;
  kindOf = (element) => (this.isLink(element) ? "Link" : "Node");
  stateOf = (element) => this.marks[element].state;
  isSuspect = (element) => SUSPECT_STATES.includes(this.stateOf(element));

  /** A link's two ends, or a node itself. */
  nodesOf = (element) => (this.isLink(element) ? this.ends[element - this.nodeCount] : [element]);

  /** A link's two ends, or a node's links. */
  touching = (element) => (this.isLink(element) ? this.nodesOf(element) : this.linksAt[element]);

  glyphOf(element) {
    const plain = element === this.station && !this.isSuspect(element);
    return plain ? "station" : this.stateOf(element);
  }

  /** The elements that a probe crossed or may have. */
  pathOf(probe) {
    const marked = probe.legs.flatMap((leg) => this.evidence.legs[leg]);
    return new Set(marked.map((element) => Math.max(element, ~element)));
  }

  /** The probes that met an element, sorted by what they say of it, the most telling first. */
  probesAcross(element) {
    const { legs, outcomes } = this.evidence;
    const likely = legs.map((leg) => leg.includes(element));
    const possible = legs.map((leg) => leg.includes(~element));
    // That a packet arrived says nothing of its delay, nor of what larger ones would do.
    const isDegraded = (kind) => kind === "timed" || kind === "large";
    const blamedBy = outcomes.find(
      ([[kind], , , , , causes]) =>
        isDegraded(kind) && causes.some(([, elements]) => elements.includes(element)),
    )?.[0][0];
    const groups = { accuse: [], clear: [], explained: [], unsure: [] };
    for (const [
      [kind, target, address, via, legs],
      sent,
      answered,
      rtt,
      blocked,
      causes,
    ] of outcomes) {
      const surely = legs.some((leg) => likely[leg]);
      if (!sent || !(surely || legs.some((leg) => possible[leg]))) continue;
      const lost = sent - answered;
      if (!lost && (blamedBy ? kind !== blamedBy : isDegraded(kind))) continue;
      const cause = causes.find(([, elements]) => !elements.includes(element))?.[0];
      const group = lost
        ? cause
          ? "explained"
          : "accuse"
        : surely && !blocked
          ? "clear"
          : "unsure";
      groups[group].push({
        kind,
        target,
        address,
        via,
        legs,
        sent,
        answered,
        lost,
        rtt,
        cause,
        surely,
      });
    }
    for (const probes of Object.values(groups)) {
      probes.sort((a, b) => b.lost - a.lost || b.sent - a.sent);
    }
    return groups;
  }

  /** For each node next to an element, the best probe that clears that node. */
  clearedNeighbours(element, most) {
    const nodes = new Set(this.touching(element).flatMap(this.nodesOf));
    const others = [...nodes].filter((node) => node !== element && !this.isSuspect(node));
    return others.slice(0, most).flatMap((node) =>
      this.probesAcross(node)
        .clear.slice(0, 1)
        .map((probe) => ({ ...probe, clears: this.names[node] })),
    );
  }

  /** Names that contain the text, the closest first. */
  search(text, most) {
    const wanted = text.trim().toLowerCase();
    const hits = this.names.filter(
      (name, element) =>
        name.toLowerCase().includes(wanted) || this.details[element].split(/\s/).includes(wanted),
    );
    const rank = (name) => (name === text ? 0 : name.length);
    return wanted ? hits.sort((a, b) => rank(a) - rank(b)).slice(0, most) : [];
  }
}
