// Units as in units.py, and the colours and labels of what is not a kernel.
(() => {
  const TIME = [
    [1, "ns"],
    [1e3, "µs"],
    [1e6, "ms"],
    [1e9, "s"],
  ];
  const SIZE = [
    [1, "B"],
    [2 ** 10, "KiB"],
    [2 ** 20, "MiB"],
    [2 ** 30, "GiB"],
    [2 ** 40, "TiB"],
  ];
  const RATE = [
    [1, "B/s"],
    [1e3, "kB/s"],
    [1e6, "MB/s"],
    [1e9, "GB/s"],
    [1e12, "TB/s"],
  ];
  const RANGES = ["#bccbec", "#cdc3ee", "#b2dad8", "#ead3b4", "#c2dcbb", "#e6c3d8", "#b1d3ea"];
  const AUTOGRAD = "autograd::engine::evaluate_function: ";
  const CALLS = [
    [/synchroniz|wait/i, "#f0b49a"],
    [/launch/i, "#a5c3e6"],
    [/memcpy|memset|copy/i, "#8fd3bf"],
    [/alloc|free/i, "#e3d491"],
  ];
  const COPIES = [
    [/host_to_device|h(to|2)d|hosttodevice/i, "Host → GPU", "#44bb99"],
    [/device_to_host|d(to|2)h|devicetohost/i, "GPU → host", "#99ddff"],
    [/device_to_device|d(to|2)d|devicetodevice/i, "GPU → GPU", "#8fd3bf"],
  ];

  const count = (value, decimals = 0) =>
    value.toLocaleString("en", { minimumFractionDigits: decimals, maximumFractionDigits: decimals });
  const unitOf = (value, units) => units.findLast(([scale]) => Math.abs(value) >= scale * 0.9995) ?? units[0];

  const scaled = (units) => (value) => {
    const [scale, unit] = unitOf(value, units);
    const size = Math.abs(value / scale);
    const whole = size >= 99.95 || (scale === 1 && Number.isInteger(value));
    return `${count(value / scale, whole ? 0 : size < 9.995 ? 2 : 1)} ${unit}`;
  };

  // A time with as many decimals as it takes to show `precision` nanoseconds.
  function instant(ns, precision, largest = ns) {
    const [scale, unit] = unitOf(largest, TIME);
    const decimals = Math.ceil(Math.log10(scale / Math.max(precision, 1)) - 1e-9);
    return `${count(ns / scale, Math.max(decimals, 0))} ${unit}`;
  }

  function percent(share) {
    if (share > 0 && share < 0.001) return "<0.1%";
    if (share > 0.999 && share < 1) return ">99.9%";
    return `${(100 * share).toFixed(share === 0 || share === 1 ? 0 : 1)}%`;
  }

  const copy = (name) => COPIES.find(([pattern]) => pattern.test(name));

  function colour(sort, name) {
    if (sort === "calls") return CALLS.find(([pattern]) => pattern.test(name))?.[1] ?? "#c2c7d0";
    if (sort === "copies") return copy(name)?.[2] ?? "#62c7aa";
    if (sort === "marks") return "#b9a8e0";
    // Without its digits, so that "step 1" and "step 2" look alike.
    let hash = 0;
    for (const letter of name.slice(0, 80).replace(/\d/g, ""))
      hash = (hash * 31 + letter.charCodeAt(0)) % 65521;
    return RANGES[hash % RANGES.length];
  }

  rocnb.looks = {
    count,
    instant,
    percent,
    colour,
    duration: scaled(TIME),
    size: scaled(SIZE),
    rate: scaled(RATE),
    plural: (amount, noun) => `${count(amount)} ${noun}${amount === 1 ? "" : "s"}`,
    label: (sort, name) => (sort === "copies" && copy(name)?.[1]) || name.replace(AUTOGRAD, ""),
    // For ImageData, less the alpha. A little darker than the bar, since thin lines look paler.
    pixel: (hex) =>
      [1, 3, 5].reduce((sum, at, i) => sum | ((parseInt(hex.substr(at, 2), 16) * 0.9) << (8 * i)), 0),
  };
})();
