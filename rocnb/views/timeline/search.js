// Finding events by name, and stepping through them in order of time.
(() => {
  class Search {
    constructor(sections) {
      this.sections = Object.values(sections);
      this.set(null);
    }

    // `test(section, name)` takes a name's number. For each section, keeps the matches before each event.
    set(test) {
      this.active = Boolean(test);
      this.before = new Map();
      this.total = 0;
      for (const section of test ? this.sections : []) {
        const named = section.names.map((_, name) => test(section, name));
        if (!named.includes(true)) continue;
        const { kind } = section;
        const wanted = section.nameOfKind.map((name) => named[name]);
        const before = new Uint32Array(kind.length + 1);
        for (let i = 0; i < kind.length; i++) before[i + 1] = before[i] + wanted[kind[i]];
        this.before.set(section, before);
        this.total += before[kind.length];
      }
    }

    setWords(text) {
      const words = text.toLowerCase().split(/\s+/).filter(Boolean);
      const test = ({ names, labels }, name) => {
        const known = `${labels[name]} ${names[name]}`.toLowerCase();
        return words.every((word) => known.includes(word));
      };
      this.set(words.length ? test : null);
    }

    in(section) {
      return this.before.get(section);
    }

    // Each row, cut where `event` falls in it. Events that start together go in the order of their rows.
    *around(event, time) {
      const { reaching } = rocnb.data;
      let passed = !event;
      for (const section of this.sections) {
        for (const row of section.rows) {
          const own = row === event?.row;
          passed ||= own;
          if (!this.in(section)) continue;
          const cut = own
            ? event.index
            : reaching(section.start, passed ? time : time + 0.5, row.from, row.to);
          yield { row, before: this.in(section), earlier: cut, later: own ? cut + 1 : cut };
        }
      }
    }

    // The match after `event`, or before it if `direction` is -1; without one, from `time`. Wraps around.
    step(event, time, direction) {
      let best = null;
      for (const { row, before, earlier, later } of this.around(event, time)) {
        const rank = direction > 0 ? before[later] + 1 : before[earlier];
        if (rank <= before[row.from] || rank > before[row.to]) continue;
        const index = rocnb.data.reaching(before, rank, row.from, row.to) - 1;
        const start = row.section.start[index];
        if (!best || (direction > 0 ? start < best.start : start >= best.start)) best = { row, index, start };
      }
      return best ?? (Number.isFinite(time) ? this.step(null, -direction * Infinity, direction) : null);
    }

    // Which match `event` is, from 1, or 0 if it is none.
    rank(event) {
      const matches = event && this.in(event.row.section);
      if (!matches || matches[event.index + 1] === matches[event.index]) return 0;
      const rows = [...this.around(event, event.row.section.start[event.index])];
      return rows.reduce((sum, { row, before, earlier }) => sum + before[earlier] - before[row.from], 1);
    }
  }

  rocnb.Search = Search;
})();
