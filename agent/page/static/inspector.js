const FIRST_ROWS = 3;
const MORE_ROWS = 50;
const MOST_CLEARED = 8;
const PROBE_LISTS = {
  accuse: "Probes that accuse it",
  clear: "Probes that clear it",
  beside: "Probes that clear its neighbours",
  explained: "Lost for another reason",
  unsure: "Answered, but may have gone around",
};

/** The panel that says what is known of the selected element, and why. */
class Inspector {
  #panel = byId("inspector");
  #rowsShown = {};

  constructor(ontrace) {
    this.ontrace = ontrace;
  }

  show(network, element) {
    const another = network.names[element] !== this.name;
    Object.assign(this, { network, element, name: network.names[element] });
    if (another) {
      this.#rowsShown = {};
      this.#panel.scrollTop = 0;
      for (const fold of this.#panel.querySelectorAll("details")) fold.removeAttribute("id");
    }
    const parts = [...this.#summary(), ...this.#evidence(), this.#neighbours()];
    keepingPlace(this.#panel, () => this.#panel.replaceChildren(...parts.filter(Boolean)));
  }

  #summary() {
    const { network, element, name } = this;
    const { state, caption, fault } = network.marks[element];
    const [label, meaning] = network.legend[state];
    const kind = element === network.station ? "Station" : network.kindOf(element);
    const finding = state === "candidate" ? `${label}, ${caption}` : label;
    return [
      html(
        "header",
        {},
        glyph(network.glyphOf(element)),
        html(
          "div",
          {},
          html("h2", {}, name),
          html(
            "p",
            { class: "soft" },
            [kind, network.details[element]]
              .filter(Boolean)
              .join(kind === "Link" ? " from " : " · "),
          ),
        ),
      ),
      html(
        "p",
        {},
        html("strong", {}, `${finding}. `),
        state === "lossy" ? `It ${caption} of packets. ` : `${meaning} `,
        this.#oneWay(),
      ),
      element === network.station &&
        html("p", { class: "soft" }, "Select any node or link to see the probes that crossed it."),
      fault &&
        !["down", "lossy"].includes(state) &&
        html("p", { class: "soft" }, `The fault: ${fault}.`),
    ];
  }

  #oneWay() {
    const { toward } = this.network.marks[this.element];
    return toward && `Only packets toward ${toward} are affected.`;
  }

  #evidence() {
    const { network, element } = this;
    const remark = (text) => html("p", { class: "soft" }, text);
    if (!network.evidence) return [network.gap && remark(network.gap)];
    const groups = network.probesAcross(element);
    groups.beside = network.isSuspect(element) ? network.clearedNeighbours(element, MOST_CLEARED) : [];
    const { history } = network.evidence;
    const pooled = network.isSuspect(element) && !groups.accuse.length;
    const stray = network.stateOf(element) === "checked" && groups.accuse.length > 0;
    return [
      ...(history ? historyCharts(history, element) : []),
      pooled &&
        remark(
          "No probe of this round accuses it alone. The verdict also draws on earlier rounds, or on other stations.",
        ),
      stray && remark("Some packets were lost on the way across it, but too few to blame it."),
      ...Object.keys(PROBE_LISTS).map((group) => this.#probes(group, groups[group])),
    ];
  }

  #probes(group, probes) {
    const essential = group === "accuse" || group === "clear";
    if (!probes.length && !essential) return null;
    const open = probes.length > 0 && (essential || group === "beside");
    const spared = group === "clear" && this.network.stateOf(this.element) === "blocking";
    const title = spared ? "Probes that it lets through" : PROBE_LISTS[group];
    return this.#fold(group, title, open, probes, (probe) => this.#probe(probe));
  }

  #neighbours() {
    const { network, element } = this;
    const title = network.isLink(element) ? "Its ends" : "Its links";
    return this.#fold("neighbours", title, false, network.touching(element), (other) =>
      html(
        "li",
        {},
        glyph(network.glyphOf(other)),
        html(
          "button",
          { class: "name", "data-element": network.names[other] },
          network.names[other],
        ),
        html("span", { class: "count" }, network.legend[network.stateOf(other)][0]),
      ),
    );
  }

  #fold(id, title, open, items, row) {
    const shown = this.#rowsShown[id] ?? (id === "neighbours" ? MORE_ROWS : FIRST_ROWS);
    const more = () => {
      this.#rowsShown[id] = shown + MORE_ROWS;
      this.show(this.network, this.element);
    };
    const count = html("span", { class: "count" }, items.length ? thousands(items.length) : "none");
    return html(
      "details",
      { id: items.length > 0 && id, open },
      html("summary", {}, title, count),
      html("ul", { class: id }, items.slice(0, shown).map(row)),
      items.length > shown &&
        html(
          "button",
          { class: "name more", onclick: more },
          `Show ${Math.min(MORE_ROWS, items.length - shown)} more`,
        ),
    );
  }

  #probe(probe) {
    const { kind, target, address, sent, answered, lost, rtt, cause, surely, clears } = probe;
    const via = [...new Set(probe.via)].filter((name) => name !== target);
    const title = {
      ping: `Ping to ${target}`,
      steered: `Steered to ${target}${via.length ? ` via ${via.join(", ")}` : ""}`,
      hop: `Expiring at ${target}`,
      timed: `Timed to ${target}`,
      large: `Large packets to ${target}`,
      trace: `Traceroute hop at ${target}`,
      detour: `The route to ${target} has moved away`,
    }[kind];
    const remarks = [
      clears && `clears ${clears}`,
      kind === "ping" && address,
      cause && `explained by ${cause}`,
      lost && !surely && "may have gone around",
    ];
    const [light, dim] = [() => this.ontrace(this.network.pathOf(probe)), () => this.ontrace([])];
    return html(
      "li",
      {
        class: "probe",
        tabindex: 0,
        onpointerenter: light,
        onfocus: light,
        onpointerleave: dim,
        onblur: dim,
      },
      html("span", {}, title),
      html(
        "span",
        { class: lost > 0 && "lost" },
        kind !== "detour" && (kind === "timed" ? (lost ? "late" : "on time") : `${answered} of ${sent} answered`),
      ),
      html("span", { class: "soft" }, remarks.filter(Boolean).join(" · ")),
      html("span", { class: "soft" }, rtt !== null && milliseconds(rtt)),
    );
  }
}
