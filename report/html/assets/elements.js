// Single elements: their bits as numbers and as text.

/** Bits of exponent and of fraction. */
const floatFormats = {
  f16: [5, 10],
  bf16: [8, 7],
  f32: [8, 23],
  f64: [11, 52],
  e4m3: [4, 3],
  e5m2: [5, 2],
};

/** To that many significant digits. A tie goes to the even one, as in the terminal. */
function roundedTo(value, digits) {
  const longer = value.toExponential(digits);
  const isTieAtEven = /[02468]\.?5e/.test(longer) && Number(longer) === value;
  return Number(isTieAtEven ? longer.replace(/\.?5e/, "e") : value.toPrecision(digits));
}

class ElementType {
  constructor(name) {
    /** The type of each part of a complex element. */
    this.part = { c64: "f32", c128: "f64" }[name] ?? name;
    this.parts = this.part === name ? 1 : 2;
    this.format = floatFormats[this.part];
    this.width = this.format ? 1 + this.format[0] + this.format[1] : Number(name.slice(1));
    this.size = (this.parts * this.width) / 8;
  }

  /** An element is a list of the bits of its parts. */
  read(bytes, at) {
    return Array.from({ length: this.parts }, (_, part) => {
      const start = at + (part * this.width) / 8;
      return bytes
        .subarray(start, start + this.width / 8)
        .reduceRight((bits, byte) => (bits << 8n) | BigInt(byte), 0n);
    });
  }

  text(element) {
    const [real, imaginary] = element.map((bits) => this.#partText(bits));
    return imaginary ? `${real}${imaginary.startsWith("-") ? "" : "+"}${imaginary}i` : real;
  }

  bitsText(element) {
    return element.map((bits) => `0x${bits.toString(16).padStart(this.width / 4, "0")}`).join(",");
  }

  magnitude(element) {
    return Math.hypot(...element.map((bits) => this.#number(bits)));
  }

  absoluteError(a, b) {
    if (!this.format) return Number(this.ulps(a, b));
    return Math.hypot(...a.map((bits, part) => this.#number(bits) - this.#number(b[part])));
  }

  /** Steps of the format between two finite elements: the greater of their parts'. */
  ulps(a, b) {
    return a
      .map((bits, part) => this.#ordinal(bits) - this.#ordinal(b[part]))
      .map((steps) => (steps < 0n ? -steps : steps))
      .reduce((x, y) => (x > y ? x : y));
  }

  #ordinal(bits) {
    if (!this.format) return this.part.startsWith("i") ? BigInt.asIntN(this.width, bits) : bits;
    const magnitude = BigInt.asUintN(this.width - 1, bits);
    return magnitude === bits ? magnitude : -magnitude;
  }

  #number(bits) {
    if (!this.format) return Number(this.#ordinal(bits));
    const [exponentBits, fractionBits] = this.format;
    const sign = bits >> BigInt(this.width - 1) ? -1 : 1;
    const exponent = Number(BigInt.asUintN(exponentBits, bits >> BigInt(fractionBits)));
    const fraction = Number(BigInt.asUintN(fractionBits, bits)) / 2 ** fractionBits;
    if (exponent === 2 ** exponentBits - 1) {
      // e4m3 has numbers up here, and no infinity.
      if (this.part !== "e4m3") return fraction === 0 ? sign * Infinity : NaN;
      if (fraction === 7 / 8) return NaN;
    }
    const bias = 2 ** (exponentBits - 1) - 1;
    return sign * (exponent === 0 ? fraction : 1 + fraction) * 2 ** (Math.max(exponent, 1) - bias);
  }

  /** The shortest text that reads back to the same bits. */
  #partText(bits) {
    if (!this.format) return String(this.#ordinal(bits));
    const value = this.#number(bits);
    if (this.part === "f64" || value === 0 || !Number.isFinite(value)) return realText(value);
    const inward = Math.abs(value - this.#number(bits - 1n));
    const outward = Math.abs(this.#number(bits + 1n) - value);
    for (let digits = 1; ; ++digits) {
      const candidate = roundedTo(value, digits);
      const isOutward = Math.abs(candidate) > Math.abs(value);
      const halfGap = (isOutward && Number.isFinite(outward) ? outward : inward) / 2;
      const error = Math.abs(candidate - value);
      if (error < halfGap || (error === halfGap && bits % 2n === 0n)) {
        const [short, exact] = [realText(candidate), realText(value)];
        return this.part === "f32" || short.length < exact.length ? short : exact;
      }
    }
  }
}
