// Files that the user gives, and files that the user gets.

/**
 * @param {string} name
 * @param {Blob} content
 */
export function saveFile(name, content) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(content);
  link.download = name;
  link.click();
  URL.revokeObjectURL(link.href);
}

/**
 * @param {File} file
 * @returns {Promise<string>}
 */
export function readBase64(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result).split(",")[1] ?? "");
    reader.onerror = () => reject(new Error(`${file.name} cannot be read. If it has changed, choose it again.`));
    reader.readAsDataURL(file);
  });
}

/** @param {File} file */
export async function readText(file) {
  const text = new TextDecoder().decode(await file.arrayBuffer());
  if (/[\0\ufffd]/.test(text)) throw new Error(`${file.name} is not UTF-8 text: save it with that encoding.`);
  return text;
}
