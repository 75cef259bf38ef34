import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import type { FileAddress } from "../../protocol.ts";
import { rawBytes } from "../api.ts";
import { nameOf, visible } from "../format.ts";

const MAX_SIDE_PIXELS = 4096;

async function decodeImage(file: FileAddress): Promise<HTMLImageElement> {
  const type = /\.svg$/i.test(file.path) ? "image/svg+xml" : "application/octet-stream";
  const image = new Image();
  image.src = URL.createObjectURL(new Blob([await rawBytes(file)], { type }));
  await image.decode().finally(() => URL.revokeObjectURL(image.src));
  return image;
}

/**
 * As an image, an SVG can run no script and load nothing. It is painted on a canvas,
 * so that the page holds no address at which it could be opened as a document.
 */
export function Picture({ file }: { file: FileAddress }): VNode {
  const element = useRef<HTMLCanvasElement>(null);
  const [failed, setFailed] = useState(false);
  const name = visible(nameOf(file.path));
  useEffect(() => {
    const paint = (image: HTMLImageElement): void => {
      const canvas = element.current;
      if (!canvas) return;
      const scale = Math.min(devicePixelRatio, MAX_SIDE_PIXELS / Math.max(image.width, image.height));
      [canvas.width, canvas.height] = [image.width * scale, image.height * scale];
      canvas.style.width = `${image.width}px`;
      canvas.getContext("2d")?.drawImage(image, 0, 0, canvas.width, canvas.height);
    };
    decodeImage(file).then(paint, () => setFailed(true));
  }, []);
  if (failed) return <span class="inert">{name} cannot be shown as an image</span>;
  return <canvas ref={element} class="picture" role="img" aria-label={name} width={0} height={0} />;
}
