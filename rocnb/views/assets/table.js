// Makes each `table.data` sortable, and each `input.filter` filter the table after it.
(() => {
  function sort(table, heading) {
    const numeric = heading.classList.contains("number");
    const descending = heading.ariaSort ? heading.ariaSort === "ascending" : numeric;
    for (const other of heading.parentElement.cells) other.ariaSort = null;
    heading.ariaSort = descending ? "descending" : "ascending";
    const keyed = [...table.tBodies[0].rows].map((row) => {
      const cell = row.cells[heading.cellIndex];
      return { row, key: cell?.dataset.value ?? cell?.textContent.trim() ?? "" };
    });
    const compare = numeric ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare;
    // Missing values go last in either direction.
    keyed.sort((a, b) => !a.key - !b.key || compare(a.key, b.key) * (descending ? -1 : 1));
    table.tBodies[0].append(...keyed.map(({ row }) => row));
  }

  function filter(table, wanted) {
    const words = wanted.toLowerCase().split(/\s+/);
    for (const row of table.tBodies[0].rows) {
      const text = `${row.textContent} ${row.querySelector(".name")?.title ?? ""}`.toLowerCase();
      row.hidden = !words.every((word) => text.includes(word));
    }
  }

  rocnb.enlivenTables = (element) => {
    const found = [...element.querySelectorAll("input.filter, table.data")];
    found.forEach((each, index) => {
      if (each.matches("input")) {
        each.oninput = () => filter(found[index + 1], each.value);
      } else if (!each.matches(".fixed")) {
        for (const heading of each.tHead?.rows[0].cells ?? []) {
          heading.tabIndex = 0;
          heading.onclick = () => sort(each, heading);
        }
      }
    });
  };
})();
