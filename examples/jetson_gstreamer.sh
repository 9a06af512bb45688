#!/usr/bin/env bash
# Camera -> lfrt -> display, with raw NV12 frames on pipes. The camera gives a mosaic of 3x3 views.
#
#   examples/jetson_gstreamer.sh                         a CSI camera on a Jetson
#   examples/jetson_gstreamer.sh --rig rig.json          further options go to lfrt stream
#
# On any other machine, replace the two ends:
#
#   CAMERA="videotestsrc num-buffers=10" SCREEN="jpegenc ! multifilesink location=frame%02d.jpg" \
#       VIEW_WIDTH=64 VIEW_HEIGHT=48 examples/jetson_gstreamer.sh
set -euo pipefail
set -f  # the two ends are split into words, but are not file patterns

CAMERA=${CAMERA:-"nvarguscamerasrc ! video/x-raw(memory:NVMM),format=NV12 ! nvvidconv"}
SCREEN=${SCREEN:-"nvvidconv ! nv3dsink sync=false"}
# GStreamer pads rows to 4 bytes, so keep the width a multiple of 4, or pass --stride.
VIEW_WIDTH=${VIEW_WIDTH:-320}
VIEW_HEIGHT=${VIEW_HEIGHT:-180}
# Four times a view's size. A rig that crops the views changes it: lfrt prints the size that it writes.
OUT_WIDTH=${OUT_WIDTH:-$((4 * VIEW_WIDTH))}
OUT_HEIGHT=${OUT_HEIGHT:-$((4 * VIEW_HEIGHT))}
width=$((3 * VIEW_WIDTH))
height=$((3 * VIEW_HEIGHT))

# lfrt drops nothing from a pipe, so the leaky queue is what keeps the picture live.
# --quiet keeps GStreamer's messages out of the frames.
gst-launch-1.0 --quiet $CAMERA ! "video/x-raw,format=NV12,width=$width,height=$height" \
    ! queue leaky=downstream max-size-buffers=1 ! fdsink sync=false |
    lfrt stream - -o - --size "${width}x$height" --pixel-format nv12 --grid 3x3 --view 2,2 "$@" |
    gst-launch-1.0 --quiet fdsrc blocksize=1048576 \
        ! rawvideoparse format=nv12 "width=$OUT_WIDTH" "height=$OUT_HEIGHT" colorimetry=bt601 ! $SCREEN
