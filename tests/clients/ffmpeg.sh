#!/bin/bash
# FFmpeg's dnn_processing filter, from the system's source package. ffmpeg/frames.rgb is its output on TensorFlow 2.19.1.
source "$(dirname "$0")/common.sh"
need apt-get apt

if [ ! -d source ]; then
  # A list of sources of our own, which leaves the system's as it is.
  apt-cache madison ffmpeg | awk 'NR == 1 { sub("/", " ", $6); print "deb-src", $5, $6 }' >sources.list
  mkdir -p lists/partial
  apt=(apt-get -o Dir::Etc::SourceList="$work/sources.list" -o Dir::Etc::SourceParts=- -o Dir::State::Lists="$work/lists"
    -o Dir::Cache="$work")
  quietly "${apt[@]}" update
  quietly "${apt[@]}" source ffmpeg
  mv ffmpeg-*/ source
fi
if [ ! -x source/ffmpeg ]; then
  cd source
  quietly ./configure --disable-{everything,autodetect,asm,doc,debug,optimizations,network,ffprobe} \
    --disable-{avdevice,swresample,postproc} --enable-libtensorflow --enable-filter=dnn_processing,testsrc,scale \
    --enable-{encoder,muxer}=rawvideo --enable-protocol=file --extra-cflags="-I$prefix/include" \
    --extra-ldflags="-L$prefix/lib -Wl,-rpath-link,$prefix/lib"
  quietly make ffmpeg
  cd ..
fi

cp "$clients/ffmpeg/model.pb" .
filters=testsrc=size=24x16:rate=1:duration=3,dnn_processing=dnn_backend=tensorflow:model=model.pb:input=x:output=y
quietly with_library source/ffmpeg -y -nostdin -filter_complex $filters -f rawvideo frames.rgb
python3 - frames.rgb "$clients/ffmpeg/frames.rgb" <<'PYTHON'
import pathlib, sys
got, want = (pathlib.Path(name).read_bytes() for name in sys.argv[1:])
gaps = [abs(a - b) for a, b in zip(got, want, strict=True)]
print(f"ffmpeg: {gaps.count(0)} of {len(gaps)} samples equal TensorFlow's; the largest difference is {max(gaps)}")
sys.exit(max(gaps) > 1)
PYTHON
