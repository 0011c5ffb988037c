// Clips for people who have none at hand.

/** Five seconds at 720p. Grain makes it cost about as much to decode as camera footage. */
export const SAMPLE_GRAPH = 'testsrc2=size=1280x720:rate=30:duration=5,noise=alls=6:allf=u,format=yuv420p';
export const X264_OPTIONS = { preset: 'veryfast', 'x264-params': 'b-adapt=0' };
