/** `CAIRNFS_LONG=1 npm test` runs the random and the crash tests at full length. */
export const LONG = Boolean(process.env.CAIRNFS_LONG);

export const effort = (quick, long) => (LONG ? long : quick);

export const ALL_THE_TIME = { timeout: effort(300_000, 3 * 60 * 60 * 1000) };
